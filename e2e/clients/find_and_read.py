"""Finds and reads code with the official client: TOKEN=… find_and_read.py URL MODE."""

import asyncio
import os
import sys

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import TextContent


async def text_of(client: Client, tool: str, **arguments: str) -> str:
    result = await client.call_tool(tool, arguments)
    (block,) = result.content
    assert isinstance(block, TextContent) and not result.is_error, result
    return block.text


async def main(url: str, mode: str) -> None:
    http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {os.environ['TOKEN']}"}, trust_env=False)
    async with Client(streamable_http_client(url, http_client=http), mode=mode) as client:
        listed = await client.list_tools()
        assert {"search_code", "read_file"} <= {tool.name for tool in listed.tools}
        print(await text_of(client, "search_code", query="charge"))
        print(await text_of(client, "read_file", repo="app", path="pay.py"))
        assert (await client.call_tool("search_code", {})).is_error


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
