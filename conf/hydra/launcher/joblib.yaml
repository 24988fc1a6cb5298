# symexp drives joblib itself. n_jobs is another name for `workers`.
n_jobs: null
