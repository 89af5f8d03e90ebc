# The 5-core of the Amazon 2014 reviews (He and McAuley, WWW 2016; McAuley et al., SIGIR 2015).
user_inter_num_interval: "[5,inf)"
item_inter_num_interval: "[5,inf)"

about:
  paper: {title: Video Games, users: 24304, items: 10640, train: 183174}
  publisher:
    origin: https://cseweb.ucsd.edu/~jmcauley/datasets/amazon/links.html
    file: reviews_Video_Games_5.json.gz
    url: https://snap.stanford.edu/data/amazon/productGraph/categoryFiles/reviews_Video_Games_5.json.gz
    forms:
      - files: [reviews_Video_Games_5.json]
      - files: [reviews_Video_Games.json]
      - {files: [ratings_Video_Games.csv], columns: [user_id, item_id, rating, timestamp]}
