reg_weight: {log: [5.0e-4, 0.1]}
unobserved_weight: {log: [3.0e-3, 0.3]}
