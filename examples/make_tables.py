#!/usr/bin/env python3
"""Writes the made-up tables of docs/tutorial.md into the current folder."""

import csv
import random

CUSTOMER_COLUMNS = ["Customer", "Plan", "Months", "Monthly fee", "Total paid", "Calls", "Left"]
PLAN_RISKS = {"Basic": 1.5, "Plus": -0.5, "Pro": 0.5}
TASTES = 3


def write(path: str, header: list[str], rows: list[list[str]]) -> None:
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    print(f"wrote {len(rows)} rows to {path}")


def customer(number: int) -> list[str]:
    plan = random.choice(list(PLAN_RISKS))
    months, fee, calls = random.randint(1, 72), random.uniform(20, 120), random.randint(0, 4)
    risk = PLAN_RISKS[plan] - months / 20 + fee / 60 + calls / 2 - 1.5 + random.gauss(0, 0.5)
    return [
        f"C{number:04}",
        plan,
        str(months),
        f"{fee:.2f}",
        f"{months * fee:,.2f}",
        "n/a" if random.random() < 0.03 else str(calls),
        "yes" if risk > 0 else "no",
    ]


def ratings(users: int, films: int, each: int) -> list[list[str]]:
    traits = [[random.gauss(0, 0.5) for _ in range(TASTES)] for _ in range(films)]
    rows = []
    for user in range(users):
        tastes = [random.gauss(0, 1) for _ in range(TASTES)]
        for film in random.sample(range(films), each):
            liking = sum(tastes[i] * traits[film][i] for i in range(TASTES)) + random.gauss(0, 0.3)
            rows.append([f"u{user}", f"f{film}", str(min(5, max(1, round(3 + liking))))])
    return rows


def main() -> None:
    random.seed(1)
    write("customers.csv", CUSTOMER_COLUMNS, [customer(number) for number in range(2000)])
    write("new.csv", CUSTOMER_COLUMNS[:-1], [customer(number)[:-1] for number in range(2000, 2003)])
    write("ratings.csv", ["user", "film", "stars"], ratings(users=200, films=150, each=60))


if __name__ == "__main__":
    main()
