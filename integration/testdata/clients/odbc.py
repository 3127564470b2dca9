"""Uses psqlODBC as Tableau and Excel do, and prints all that it is told."""

import datetime
import os

import pyodbc

JOIN = "SELECT id, sold, amount, weight, gift, note, token, name, code, opened FROM f_sale LEFT JOIN d_store USING (store_id)"
ADDRESS = "Server={PGHOST};Port={PGPORT};Database={PGDATABASE};UID={PGUSER};PWD={PGPASSWORD}".format_map(os.environ)

for options in ["UseDeclareFetch=0", "UseDeclareFetch=1;Fetch=700"]:
    connection = pyodbc.connect("Driver={PostgreSQL Unicode};" + ADDRESS + ";" + options)
    cursor = connection.cursor()
    # The first column of a catalog function's result is the database's name.
    for schema in ["crm", "sales"]:
        print([row[1:] for row in cursor.tables(schema=schema)])
    print([row[1:12] for row in cursor.columns("d_store", schema="crm")])
    print([row[1:] for row in cursor.primaryKeys("f_sale", schema="sales")])
    print([row[1:4] + row[5:8] for row in cursor.foreignKeys(foreignTable="d_store", foreignSchema="crm")])

    print(cursor.execute(JOIN + " WHERE 0 = 1").description)
    print(cursor.execute(JOIN + " ORDER BY id").fetchall()[::250])
    for month in range(1, 4):
        print(cursor.execute(JOIN + " WHERE sold > ? AND name <> ? ORDER BY id LIMIT 2", datetime.datetime(2024, month, 1), "école2").fetchall())

    cursor.execute('CREATE LOCAL TEMPORARY TABLE "#Tableau_1" (store_id integer) ON COMMIT PRESERVE ROWS')
    cursor.executemany('INSERT INTO "#Tableau_1" VALUES (?)', [[1], [5]])
    print(cursor.execute('SELECT store_id, sum(amount) FROM f_sale JOIN "#Tableau_1" USING (store_id) GROUP BY 1 ORDER BY 1').fetchall())

    # The driver rolls back to a savepoint of its own, so the transaction goes on.
    try:
        cursor.execute("SELECT 1 / (id - id) FROM f_sale").fetchall()
    except pyodbc.Error as failure:
        print(failure.args[0])
    print(cursor.execute('SELECT count(*) FROM "#Tableau_1"').fetchall())
    connection.close()
