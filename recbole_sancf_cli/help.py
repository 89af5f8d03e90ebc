"""What `--help` prints for each command."""

HELP = {
    "train": """\
usage: recbole-sancf [train] [--key=value ...]

Trains and tests one model, and writes a run folder.

  --model         SANCF (default), MLP, TowerMLP, GMF, NCF, ONCF, JRL, CML, DenseFM,
                  or one of RecBole's: BPR, NeuMF, LightGCN, EASE, Pop, ...
                  or your own, as FILE.py:Class
  --preset        tuned: SANCF, MLP or BPR at its best (default: the paper's settings)
  --loss_type     for our models: BPR (default), log, squared, hinge, softmax or rank_hinge
  --dataset       a file: CSV, TSV, JSON lines, Parquet, MovieLens .dat or atomic, gzipped or not
                  or a name: ml-100k (default), yelp, yelp-2018, yahoo-r3, amazon-video-games, ...
  --test_path     the test file of a given split; also --valid_path and --negatives_path
  --data_path     the folder that holds datasets by name (default: dataset/)
  --accept_terms  accept Yelp's terms of use, so that its own archive may be downloaded
  --threshold.rating  rows that are rated under this are dropped, as are those with label 0
  --time_ties     the order of rows with one time: random (default), or that of the file
  --protocol      paper (default): leave one out by time, against 100 fixed negatives
                  full: the same split, against all items
                  recbole: RecBole's own defaults, with the numbers of stock run_recbole
  --output_dir    the run folder (default: a new one under saved/)
  --resume        a run folder whose run is to be continued
  --config_files  YAML files of options; later files win, and flags win over files
  --nproc         processes that share each batch; across machines, also --world_size,
                  --group_offset, --ip and --port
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
    "inspect": """\
usage: recbole-sancf inspect RUN_FOLDER [--key=value ...]

Draws the attention between the layers of a SANCF, or their similarity in an MLP, and each layer's
importance, as PNG and PDF with the data as CSV. Train with --record_importance to see it over epochs.

  --users         ids, separated by commas (default: the first two)
  --items         one for each user (default: their test items)
  --output_dir    (default: figures/ in the run folder)
""",
    "audit": """\
usage: recbole-sancf audit RUN_FOLDER [--model=FILE.py:Class]

Checks that a pair's score does not change with the size, order or other rows of its batch, and that
predict agrees with full_sort_predict. Exits with status 1 if not. --model gives a class of your own.
""",
    "compare": """\
usage: recbole-sancf compare --models=SANCF,BPR --datasets=ml-100k [--key=value ...]
       recbole-sancf compare STUDY_FILE [--key=value ...]
       recbole-sancf compare FOLDER ... [--output_dir=...]

Trains each model with each seed, or takes the finished runs in folders, and writes results.csv,
table.md, table.tex and report.html. The same command again continues an interrupted study.

  --models         ours and RecBole's; --models.SANCF.n_layers=3 gives one of them an option
  --datasets       names or files
  --vary.OPTION    a row for each value, as in --vary.n_layers=3,12,20
  --seeds          a count (default: 3), or a list
  --reference      the row that the others are tested against (default: the first)
  --both_rankings  report sampled and full ranking side by side
  --trials         tune every model first; --minutes, --space and --prune are as for tune
  --output_dir     the study folder (default: one under saved/)
  --workers        runs at a time (default: one for each GPU, or else each core)
  --threads        cores for each run (default: an equal share)
  --scheduler      the address of a Dask scheduler, whose workers see the study folder

The options of train, and --config_files, go to every model that uses them.
""",
    "tune": """\
usage: recbole-sancf tune --model=SANCF --dataset=ml-100k [--key=value ...]

Searches a model's options on validation data, and writes best.yaml, for --config_files.

  --trials         the budget (default: 20, or all of a grid)
  --minutes        a budget in time
  --space          a YAML or RecBole .hyper file, or paper: the paper's grid (default: the model's own)
  --prune          False lets every trial train to its end
  --output_dir     the study folder (default: one under saved/)

--workers, --threads and --scheduler are as for compare. An option given as a flag is not searched.
""",
}
