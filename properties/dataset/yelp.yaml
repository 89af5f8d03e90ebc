# The 20-core of Yelp's reviews. RecBole hosts the 2020 edition under this name.
user_inter_num_interval: "[20,inf)"
item_inter_num_interval: "[20,inf)"

about:
  paper: {title: Yelp 2018, users: 22040, items: 18447, train: 999745}
  publisher:
    page: https://www.yelp.com/dataset
    file: yelp_academic_dataset_review.json
    forms:
      - files: [yelp_academic_dataset_review.json]
      - files: [yelp_dataset/yelp_academic_dataset_review.json]
      - files: [yelp/review.json]
