# The 20-core of Yelp's reviews, in the edition that the paper used. Yelp no longer serves it.
user_inter_num_interval: "[20,inf)"
item_inter_num_interval: "[20,inf)"

about:
  paper: {title: Yelp 2018, users: 22040, items: 18447, train: 999745}
  publisher:
    file: yelp_review.csv
    origin: Kaggle (such as https://www.kaggle.com/datasets/luisfredgs/yelp-reviews-csv)
    forms:
      - files: [yelp_review.csv]
        archives: [archive*.zip, "yelp?dataset*.zip"]
      - files: [yelp_academic_dataset_review.json]
        archives: [Yelp-JSON*.zip, yelp_dataset*.tar, yelp_dataset*.tgz, yelp_dataset*.tar.gz, archive*.zip, "yelp?dataset*.zip"]
      - files: [yelp-2018/review.json]
    folders: [Yelp-JSON, Yelp JSON, archive, yelp_dataset]
