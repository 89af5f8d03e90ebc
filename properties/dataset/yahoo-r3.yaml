# Yahoo! Webscope R3: both of its files, unfiltered. RecBole's yahoo-music is another dataset, R1.
eval_args:
  order: RO

about:
  note: Yahoo R3 has no time column, so each user's held-out items are drawn at random, fixed by eval_seed
  paper: {title: Yahoo Music, users: 1540, items: 1000, train: 334903}   # R3 has 15,400 users.
  publisher:
    origin: someone who holds a licence for Webscope R3 (Yahoo's own site is reported gone)
    file: ydata-ymusic-rating-study-v1_0-train.txt and -test.txt
    forms:
      - files: [ydata-ymusic-rating-study*train.txt, ydata-ymusic-rating-study*test.txt]
        columns: [user_id, item_id, rating]
      - files: [yahoo-r3/*train.txt, yahoo-r3/*test.txt]
        columns: [user_id, item_id, rating]
