def scaled(scores):
    return 2 * scores
