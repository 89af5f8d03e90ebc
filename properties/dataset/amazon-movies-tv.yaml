# The 5-core of the Amazon 2014 reviews (He and McAuley, WWW 2016; McAuley et al., SIGIR 2015).
user_inter_num_interval: "[5,inf)"
item_inter_num_interval: "[5,inf)"

about:
  paper: {title: Movies & TV, users: 123960, items: 50023, train: 1449613}
  publisher:
    origin: https://cseweb.ucsd.edu/~jmcauley/datasets/amazon/links.html
    file: reviews_Movies_and_TV_5.json.gz
    url: https://snap.stanford.edu/data/amazon/productGraph/categoryFiles/reviews_Movies_and_TV_5.json.gz
    forms:
      - files: [reviews_Movies_and_TV_5.json]
      - files: [reviews_Movies_and_TV.json]
      - {files: [ratings_Movies_and_TV.csv], columns: [user_id, item_id, rating, timestamp]}
