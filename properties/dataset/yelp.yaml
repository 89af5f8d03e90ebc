# The 20-core of Yelp's reviews, in any edition. RecBole hosts that of 2020, and Yelp serves that of 2022.
user_inter_num_interval: "[20,inf)"
item_inter_num_interval: "[20,inf)"

about:
  paper: {title: Yelp 2018, users: 22040, items: 18447, train: 999745}
  publisher:
    file: Yelp-JSON.zip
    origin: https://business.yelp.com/data/resources/open-dataset/
    url: https://business.yelp.com/external-assets/files/Yelp-JSON.zip
    terms: Yelp's terms of use (2022 edition, 4.35 GB; see https://business.yelp.com/data/resources/open-dataset/)
    forms:
      - files: [yelp_academic_dataset_review.json]
        archives: [Yelp-JSON*.zip, yelp_dataset*.tar, yelp_dataset*.tgz, yelp_dataset*.tar.gz, archive*.zip, "yelp?dataset*.zip"]
      - files: [yelp/review.json]
    folders: [Yelp-JSON, Yelp JSON, archive, yelp_dataset]
