import sqlalchemy as sql
from plant import PLANTED, work

users = sql.Table("users", sql.MetaData(), sql.Column("id", sql.Integer))
with sql.create_engine("sqlite://").begin() as connection:
    users.create(connection)
    connection.execute(users.insert(), [{"id": number} for number in range(5000)])
    if PLANTED:
        found = [connection.scalar(users.select().where(users.c.id == n)) for n in range(5000)]  # cause
    else:
        found = connection.scalars(users.select()).all()
work(400)
