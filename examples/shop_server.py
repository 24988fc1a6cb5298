"""A small MCP server over a SQLite file, to try the gate on: python examples/shop_server.py shop.db"""

import json
import sqlite3
import sys
from contextlib import closing

from mcp.server import MCPServer
from mcp.types import ToolAnnotations

SCHEMA = """
    CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY, item TEXT, status TEXT);
    INSERT OR IGNORE INTO orders VALUES ('A17', 'kettle', 'pending'), ('B42', 'lamp', 'shipped');
"""


def shop(database: str) -> MCPServer:
    server = MCPServer("shop", log_level="WARNING")
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript(SCHEMA)

    def run(statement: str, *values: str) -> str:
        with closing(sqlite3.connect(database)) as connection, connection:
            connection.row_factory = sqlite3.Row
            cursor = connection.execute(statement, values)
            rows = [dict(row) for row in cursor]
            return json.dumps(rows if cursor.description else {"affected_rows": cursor.rowcount})

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def get_order(order_id: str) -> str:
        """Show one order."""
        return run("SELECT * FROM orders WHERE id = ?", order_id)

    @server.tool()
    def cancel_order(order_id: str) -> str:
        """Cancel one order."""
        return run("UPDATE orders SET status = 'cancelled' WHERE id = ?", order_id)

    @server.tool()
    def query(sql: str) -> str:
        """Run one SQL statement."""
        return run(sql)

    return server


if __name__ == "__main__":
    shop(sys.argv[1]).run()
