model: BPR
dataset: /project/days.csv
protocol: paper
gpu_id: '0'
worker: 0
use_gpu: true
seed: 2020
state: INFO
reproducibility: true
data_path: /project/dataset
checkpoint_dir: saved
show_progress: true
save_dataset: false
dataset_save_path: null
save_dataloaders: false
dataloaders_save_path: null
log_wandb: false
wandb_project: recbole
shuffle: true
epochs: 3
train_batch_size: 512
learner: adam
learning_rate: 0.001
train_neg_sample_args:
  distribution: uniform
  sample_num: 2
  alpha: 1.0
  dynamic: false
  candidate_num: 0
eval_step: 1
stopping_step: 5
clip_grad_norm: null
weight_decay: 1.0e-08
loss_decimal_place: 4
require_pow: false
enable_amp: false
enable_scaler: false
transform: null
eval_args:
  split:
    RS:
    - 6
    - 2
    - 2
  order: TO
  group_by: none
  mode:
    valid: uni100
    test: uni100
repeatable: false
metrics:
- Hit
- NDCG
topk:
- 10
valid_metric: NDCG@10
valid_metric_bigger: true
eval_batch_size: 4096
metric_decimal_place: 4
embedding_size: 4
field_separator: "\t"
seq_separator: ' '
USER_ID_FIELD: user_id
ITEM_ID_FIELD: item_id
RATING_FIELD: rating
TIME_FIELD: timestamp
seq_len: null
LABEL_FIELD: label
threshold:
  rating: 3
NEG_PREFIX: neg_
numerical_features: []
load_col:
  inter:
  - user_id
  - item_id
unload_col: null
unused_col: null
additional_feat_suffix: null
rm_dup_inter: first
val_interval: null
filter_inter_by_user_or_item: true
user_inter_num_interval: '[0,inf)'
item_inter_num_interval: '[0,inf)'
alias_of_user_id: null
alias_of_item_id: null
alias_of_entity_id: null
alias_of_relation_id: null
preload_weight: null
normalize_field: null
normalize_all: null
discretization: null
ITEM_LIST_LENGTH_FIELD: item_length
LIST_SUFFIX: _list
MAX_ITEM_LIST_LENGTH: 50
POSITION_FIELD: position_id
HEAD_ENTITY_ID_FIELD: head_id
TAIL_ENTITY_ID_FIELD: tail_id
RELATION_ID_FIELD: relation_id
ENTITY_ID_FIELD: entity_id
kg_reverse_r: false
entity_kg_num_interval: '[0,inf)'
relation_kg_num_interval: '[0,inf)'
benchmark_filename: null
eval_seed: 2020
preset: null
total_weight_decay: 0.0
average_epochs: 0.0
stopping_batches: 0
