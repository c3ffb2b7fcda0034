"""Stands before the S3 server, delays each request, and prints its first line.

It relays bytes and parses nothing, so that it takes little of the CPU that is being measured.
"""

import asyncio
import re
import sys
from contextlib import suppress

_REQUEST_LINE = re.compile(rb"(?:GET|PUT|POST|DELETE|HEAD) /\S*(?= HTTP/1\.1\r\n)")


async def _relay(source: asyncio.StreamReader, sink: asyncio.StreamWriter, delay: float) -> None:
    with suppress(ConnectionError):
        while chunk := await source.read(1 << 20):
            if line := _REQUEST_LINE.match(chunk):
                print(line[0].decode(), flush=True)
                await asyncio.sleep(delay)
            sink.write(chunk)
            await sink.drain()
    sink.close()


async def _serve(port: int, upstream: int, delay: float) -> None:
    async def connect(asked: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        answered, server = await asyncio.open_connection("127.0.0.1", upstream)
        await asyncio.gather(_relay(asked, server, delay), _relay(answered, client, 0))

    server = await asyncio.start_server(connect, "127.0.0.1", port, backlog=512)
    print("ready", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])))
