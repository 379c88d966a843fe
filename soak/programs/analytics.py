"""DuckDB: a C++ thread pool, its own allocator, and exceptions."""

import duckdb

database = duckdb.connect(config={"threads": 4})
database.sql("create table t as select i, i * 7919 % 1009 kind, md5(i::text) tag from range(300000) r(i)")
print(database.sql("select kind, max(tag), sum(i) from t group by kind order by 2 limit 3").fetchall())
print(database.sql("select count(*) from t a join t b on a.tag[:4] = b.tag[:4]").fetchall())
for _ in range(50):
    try:
        database.sql("select tag::int from t").fetchall()
    except duckdb.ConversionException as error:
        print(type(error).__name__)
