# The 5-core of the Amazon 2014 reviews (He and McAuley, WWW 2016; McAuley et al., SIGIR 2015).
user_inter_num_interval: "[5,inf)"
item_inter_num_interval: "[5,inf)"

about:
  paper: {title: Gourmet Food, users: 14681, items: 8687, train: 121892}
  publisher:
    origin: https://cseweb.ucsd.edu/~jmcauley/datasets/amazon/links.html
    file: reviews_Grocery_and_Gourmet_Food_5.json.gz
    url: https://snap.stanford.edu/data/amazon/productGraph/categoryFiles/reviews_Grocery_and_Gourmet_Food_5.json.gz
    forms:
      - files: [reviews_Grocery_and_Gourmet_Food_5.json]
      - files: [reviews_Grocery_and_Gourmet_Food.json]
      - {files: [ratings_Grocery_and_Gourmet_Food.csv], columns: [user_id, item_id, rating, timestamp]}
