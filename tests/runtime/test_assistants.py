import asyncio
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

from mcp import Client, StdioServerParameters

from tests.support import FIXTURES, QANET


def test_the_protocols_own_client_searches_answers_and_reads_the_folder_alone(tmp_path):
    files = shutil.copytree(FIXTURES / "handbook", tmp_path / "handbook")
    (files / "passwords.txt").write_text("The lighthouse opens with xylophonq.")
    (files / os.fsdecode(b"caf\xe9.txt")).write_text("The lighthouse is white.")
    server = StdioServerParameters(
        command=str(QANET), args=["mcp", str(files)], env=dict(os.environ)
    )

    async def session():
        async with Client(server) as client:
            assert [tool.name for tool in (await client.list_tools()).tools] == [
                "search",
                "answer",
                "read",
            ]
            result = await client.call_tool("answer", {"question": "Who designed the lighthouse?"})
            assert result.structured_content["answer"] == "Oskar Venn"
            assert "xylophonq" not in str(result)
            result = await client.call_tool("search", {"question": "ticket price", "under": "*.md"})
            place = {key: result.structured_content["passages"][0][key] for key in ("file", "line")}
            texts = [
                p["text"]
                for p in (await client.call_tool("read", place)).structured_content["passages"]
            ]
            assert ("Tern Shipyards" in texts[0], "9 pounds" in texts[1]) == (True, True)
            for file in (files / "passwords.txt", FIXTURES / "uranus.txt"):
                result = await client.call_tool("read", {"file": str(file)})
                assert result.is_error
                assert "none of the documents" in result.content[0].text

    with ThreadPoolExecutor() as pool:  # The browser's driver may have a loop in this thread.
        pool.submit(asyncio.run, session()).result()
