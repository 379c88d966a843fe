"""Makes up the people of a test database."""

from faker import Faker

Faker.seed(1)
fake = Faker()
people = [(fake.first_name(), fake.job(), fake.country()) for _ in range(20_000)]
print(len(people))
