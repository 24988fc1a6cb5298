"""Plans episodes and runs them on joblib."""
