"""COUNT runs in the current folder, each with a parameter, a metric and 1 KB of output."""

import os
import sys

import mlflow

mlflow.set_tracking_uri("sqlite:///mlflow.db")
for number in range(int(sys.argv[1])):
    with mlflow.start_run():
        mlflow.log_param("task", number)
        mlflow.log_metric("reward", number % 2)
        mlflow.log_text(os.urandom(500).hex(), "output.txt")
