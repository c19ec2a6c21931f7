"""The official MCP client. Each line read is a tool's name and arguments, and each line printed is its result."""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters


async def main() -> None:
    async with Client(StdioServerParameters(command=sys.argv[1], args=["mcp"], env=dict(os.environ))) as client:
        print(json.dumps([tool.name for tool in (await client.list_tools()).tools]), flush=True)
        while line := await asyncio.to_thread(sys.stdin.readline):
            name, arguments, seconds = json.loads(line)
            try:
                result = await asyncio.wait_for(client.call_tool(name, arguments), seconds)
                print(json.dumps([result.is_error, result.content[0].text]), flush=True)
            except TimeoutError:
                print(json.dumps([True, "GAVE_UP"]), flush=True)


asyncio.run(main())
