"""Train and test one model: python run_recbole_sancf.py --model=SANCF --dataset=ml-100k"""

import sys

from recbole_sancf_cli.main import main

if __name__ == "__main__":
    sys.exit(main())
