reg_weight: {log: [1.0, 1.0e+4]}
