"""A folder of documents as a LangChain retriever. Any chain or agent can stand after it."""

from pathlib import Path

from langchain_core.callbacks import CallbackManagerForRetrieverRun
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever

from qanet_reader import Folder, Reader


class FolderRetriever(BaseRetriever):
    folder: Folder
    top_k: int = 3
    under: str | None = None

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun
    ) -> list[Document]:
        passages = self.folder.search(query, top_k=self.top_k, under=self.under)
        return [Document(passage.pop("text"), metadata=passage) for passage in passages]


folder = Folder(Reader.load(), Path(__file__).parent.parent / "fixtures/handbook")
folder.refresh()
best, *_ = FolderRetriever(folder=folder).invoke("Who designed the lighthouse?")
print(Path(best.metadata["file"]).name, best.page_content, sep="\n")
