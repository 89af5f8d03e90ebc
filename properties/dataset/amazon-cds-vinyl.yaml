# The 5-core of the Amazon 2014 reviews (He and McAuley, WWW 2016; McAuley et al., SIGIR 2015).
user_inter_num_interval: "[5,inf)"
item_inter_num_interval: "[5,inf)"

about:
  paper: {title: CDs & Vinyl, users: 75258, items: 64393, train: 947076}
  publisher:
    origin: https://cseweb.ucsd.edu/~jmcauley/datasets/amazon/links.html
    file: reviews_CDs_and_Vinyl_5.json.gz
    url: https://snap.stanford.edu/data/amazon/productGraph/categoryFiles/reviews_CDs_and_Vinyl_5.json.gz
    forms:
      - files: [reviews_CDs_and_Vinyl_5.json]
      - files: [reviews_CDs_and_Vinyl.json]
      - {files: [ratings_CDs_and_Vinyl.csv], columns: [user_id, item_id, rating, timestamp]}
