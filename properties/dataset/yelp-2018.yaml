# The 20-core of Yelp's reviews, in the edition that the paper used.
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
      - files: [yelp-2018/review.json]
