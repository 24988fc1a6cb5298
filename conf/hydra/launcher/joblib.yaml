# symexp drives joblib itself. n_jobs is another name for `workers` and, unless that is given, `concurrency`.
n_jobs: null
