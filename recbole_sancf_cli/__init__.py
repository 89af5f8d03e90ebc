"""The command line. It parses and prints.

It stands beside `recbole_sancf` because importing that package loads torch and RecBole, which takes seconds.
"""
