# The options of every run that RecBole's own property files do not list.
model: SANCF
dataset: ml-100k
protocol: paper           # paper, full or recbole
backend: auto             # auto, cuda to insist on the GPU's fast path, or reference for the plain equations
output_dir: ~             # The run folder. By default, a new one under checkpoint_dir.
refit: ~                  # Trains once more, with the validation rows (valid), or on all rows and without a test (all).

# Data
columns: ~                # The fields of a file without a header.
layout: ~                 # user_lines for a user and their items on each line.
encoding: ~               # UTF-8 by default.
escaped_quotes: False     # Whether a backslash escapes a quote.
drop_rows_without_time: False
time_format: ~            # Such as "%d/%m/%Y".
valid_path: ~             # These three are the files of a published split.
test_path: ~
negatives_path: ~
download_url: ~
accept_terms: False       # Of a publisher. Only a flag can set it.

# RecBole reads these, for the transform crop_itemseq and the metric TailPercentage.
eta: ~
tail_ratio: ~

# Data-parallel training
nproc: 1
world_size: -1            # The processes on all machines. By default, nproc.
group_offset: 0
ip: localhost
port: 5678
