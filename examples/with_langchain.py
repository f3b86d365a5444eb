"""The reader as the last step of a LangChain pipeline. Any retriever can stand before it."""

from typing import Any

from langchain_core.documents import Document
from langchain_core.runnables import Runnable, RunnableLambda, RunnablePassthrough

from qanet_reader import Reader

DOCUMENTS = [
    Document("The Harlow ferry was built in 1926.", metadata={"source": "ferry"}),
    Document("The lighthouse was designed by Oskar Venn.", metadata={"source": "lighthouse"}),
]
reader = Reader.load()


def retrieve(question: str) -> list[Document]:
    words = set(question.lower().split())
    return [
        document for document in DOCUMENTS if words & set(document.page_content.lower().split())
    ]


def read(inputs: dict[str, Any]) -> dict[str, Any]:
    documents = inputs["documents"]
    prediction = reader.answer(
        inputs["question"], [document.page_content for document in documents]
    )
    if prediction.context_index is None:
        return {"answer": None}
    return {"answer": prediction.answer, **documents[prediction.context_index].metadata}


steps = {"documents": RunnableLambda(retrieve), "question": RunnablePassthrough[str]()}
chain: Runnable = steps | RunnableLambda(read)
print(chain.invoke("Who designed the lighthouse?"))
