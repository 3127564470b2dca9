"""Uses psycopg, SQLAlchemy and pandas as notebooks and Superset do, and prints all that it is told."""

import datetime
import decimal

import pandas
import psycopg
import sqlalchemy

JOIN = "SELECT s.*, name, code, opened FROM f_sale s LEFT JOIN d_store USING (store_id)"


def use_psycopg():
    with psycopg.connect() as connection:
        filtered = JOIN + " WHERE sold > %s AND amount < %s AND quantity = ANY (%s) ORDER BY id LIMIT 3"
        # From its sixth use on, a statement is prepared.
        for month in range(1, 9):
            values = [datetime.date(2024, month, 1), decimal.Decimal("900.5"), [month, 8]]
            print(connection.execute(filtered, values, binary=month % 2 == 0).fetchall())
        with connection.cursor("named") as cursor:
            cursor.execute(JOIN + " WHERE id > %s ORDER BY id", [2990])
            print(cursor.description, cursor.fetchmany(3), cursor.fetchall())
        with connection.cursor().copy("COPY (SELECT id, name FROM (" + JOIN + ") j ORDER BY id LIMIT 5) TO STDOUT (FORMAT binary)") as copy:
            copy.set_types(["int8", "text"])
            print(list(copy.rows()))
        with connection.pipeline():
            cursors = [connection.execute("SELECT count(*) FROM f_sale WHERE store_id = %s", [store]) for store in range(5)]
        print([cursor.fetchone() for cursor in cursors])


def reflect(engine):
    inspector = sqlalchemy.inspect(engine)
    for schema in ["crm", "sales", "public"]:
        print(schema in inspector.get_schema_names())
        for table in sorted(inspector.get_table_names(schema)) + sorted(inspector.get_view_names(schema)):
            for question in ["columns", "pk_constraint", "foreign_keys", "unique_constraints", "table_comment"]:
                print(table, getattr(inspector, "get_" + question)(table, schema))
    sale, store = (sqlalchemy.Table(name, sqlalchemy.MetaData(), autoload_with=engine) for name in ["f_sale", "d_store"])
    joined = sale.join(store, sale.c.store_id == store.c.store_id)
    totals = sqlalchemy.select(store.c.tier, sqlalchemy.func.sum(sale.c.amount)).select_from(joined)
    with engine.connect() as connection:
        print(connection.execute(totals.group_by(store.c.tier).order_by(store.c.tier)).fetchall())


def use_pandas(engine):
    with engine.connect() as connection:
        frame = pandas.read_sql(sqlalchemy.text(JOIN + " WHERE id < :last ORDER BY id"), connection, params={"last": 9})
        print(frame.dtypes, frame.drop(columns="signature").to_csv())
        print(pandas.read_sql_table("d_store", connection, "crm").sort_values("store_id").to_csv(index=False))
        streaming = connection.execution_options(stream_results=True)
        print([chunk["amount"].sum() for chunk in pandas.read_sql(sqlalchemy.text(JOIN + " ORDER BY id"), streaming, chunksize=700)])


use_psycopg()
psycopg2_engine = sqlalchemy.create_engine("postgresql+psycopg2://")
reflect(psycopg2_engine)
use_pandas(psycopg2_engine)
