"""What `--help` prints for each command."""

HELP = {
    "train": """\
usage: recbole-sancf [train] [--key=value ...]

Trains and tests one model, and writes a run folder.

  --model         SANCF (default), MLP, TowerMLP, GMF, NCF, ONCF, JRL, CML, DenseFM,
                  or one of RecBole's: BPR, NeuMF, LightGCN, EASE, Pop, ...
  --loss_type     for our models: BPR (default), log, squared, hinge, softmax or rank_hinge
  --dataset       a file: CSV, TSV, JSON lines, Parquet, MovieLens .dat or atomic, gzipped or not
                  or a name: ml-100k (default), yelp, yelp-2018, yahoo-r3, amazon-video-games, ...
  --test_path     the test file of a given split; also --valid_path and --negatives_path
  --data_path     the folder that holds datasets by name (default: dataset/)
  --protocol      paper (default): leave one out by time, against 100 fixed negatives
                  full: the same split, against all items
                  recbole: RecBole's own defaults, with the numbers of stock run_recbole
  --output_dir    the run folder (default: a new one under saved/)
  --resume        a run folder whose run is to be continued
  --config_files  YAML files of options; later files win, and flags win over files
  --version       print the version

--USER_ID_FIELD, --ITEM_ID_FIELD and --TIME_FIELD name a file's columns, and --columns lists
those of a file without a header. SANCF takes --n_layers, --embedding_size, --dropout_prob and
--hadamard_input. RecBole's options work too, with dots for nested ones:

  recbole-sancf train --n_layers=12 --epochs 50 --train_neg_sample_args.sample_num=4
""",
    "evaluate": """\
usage: recbole-sancf evaluate RUN_FOLDER [--key=value ...]

Tests a run's model again. Without options, it repeats the stored score.

  --protocol      full: rank all items; paper: rank against 100 fixed negatives
  --metrics       such as Hit,NDCG,MRR
  --topk          such as 10,20
  --output        a .csv or .parquet file for the metrics of each user
""",
    "recommend": """\
usage: recbole-sancf recommend RUN_FOLDER [--key=value ...]

Lists each user's best items among those that they do not have: user_id,rank,item_id,score.

  --k             items for each user (default: 10)
  --users         ids, separated by commas (default: all users)
  --users_file    a file with one id on each line
  --unknown       error (default), or popular: give unknown users the most popular items
  --output        a .csv, .csv.gz or .parquet file (default: CSV on standard output)
""",
}
