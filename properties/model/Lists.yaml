lists_path: ~             # (str) Another tool's lists: user_id, item_id, and score or rank.
