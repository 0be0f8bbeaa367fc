"""Starts a server with the official MCP client, and prints its tools and one search.

usage: call_stdio.py QUERY COMMAND [ARGUMENT...]
"""

import asyncio
import os
import sys

from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.types import TextContent


async def search(query: str, command: str, *arguments: str) -> None:
    server = StdioServerParameters(command=command, args=list(arguments), env=dict(os.environ))
    async with Client(stdio_client(server)) as client:
        print(*(tool.name for tool in (await client.list_tools()).tools))
        while True:
            result = await client.call_tool("search_code", {"query": query})
            text = "".join(block.text for block in result.content if isinstance(block, TextContent))
            if "Note: Still indexing" not in text:
                break
    print(text)


if __name__ == "__main__":
    asyncio.run(search(*sys.argv[1:]))
