"""Calls one tool with the official MCP client, and prints the answer.

usage: MCP_TOKEN=... call.py URL TOOL ARGUMENTS_AS_JSON
"""

import asyncio
import json
import os
import sys

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import TextContent


async def call(url: str, tool: str, arguments: str) -> None:
    headers = {"Authorization": f"Bearer {os.environ['MCP_TOKEN']}"}
    async with httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http:
        async with Client(streamable_http_client(url, http_client=http)) as client:
            result = await client.call_tool(tool, json.loads(arguments))
    for block in result.content:
        if isinstance(block, TextContent):
            print(block.text)


if __name__ == "__main__":
    asyncio.run(call(*sys.argv[1:]))
