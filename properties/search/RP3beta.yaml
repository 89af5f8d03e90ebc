alpha: {uniform: [0.0, 1.5]}
beta: {uniform: [0.0, 1.0]}
k: [0, 100, 500]
