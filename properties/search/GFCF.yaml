rank: {log: [8, 512]}
alpha: {uniform: [0.0, 2.0]}
