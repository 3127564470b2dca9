"""Serves queries from Spark, which reads each slice of a table by JDBC.

The argument is the path of the JDBC driver. child.go has the protocol.
"""
import functools
import json
import os
import sys

from pyspark.sql import DataFrame, SparkSession

spark = SparkSession.builder.master("local[*]").config(map={
    "spark.driver.extraClassPath": sys.argv[1],
    "spark.driver.extraJavaOptions": "-Djava.io.tmpdir=" + os.getcwd(),
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.memory": "6g",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.shuffle.partitions": os.cpu_count(),
    "spark.sql.ansi.doubleQuotedIdentifiers": "true",
    "spark.sql.session.timeZone": "UTC",
}).getOrCreate()
spark.sparkContext.setLogLevel("OFF")


def read(s):
    return spark.read.jdbc(
        f"jdbc:postgresql://{s['host']}:{s['port']}/{s['database']}",
        "slices." + s["view"],
        properties={
            "user": s["user"],
            "password": s["password"],
            "driver": "org.postgresql.Driver",
            "fetchsize": "50000",
            "prepareThreshold": "-1",  # binary values from the first execution
        },
    )


def attach(tables):
    for name, slices in tables.items():
        functools.reduce(DataFrame.union, map(read, slices)).createTempView(name)
    return []


def query(sql):
    return [["" if value is None else str(value) for value in row] for row in spark.sql(sql).collect()]


for line in sys.stdin:
    request = json.loads(line)
    try:
        reply = {"rows": query(request) if isinstance(request, str) else attach(request)}
    except Exception as error:
        reply = {"error": str(error).strip()}
    print(json.dumps(reply), flush=True)
