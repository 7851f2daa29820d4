"""The process in which Apple's library writes or runs a model. It may crash at any point."""

import asyncio
import gc
import os
import sys
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from depthpack.errors import DepthpackError


def write(requests: Connection, answers: Connection) -> None:
    # This process ends after one model, so looking for garbage would only take time.
    gc.disable()
    from depthpack.coreai.translation import translate

    translate(*requests.recv())
    answers.send(None)


def run(requests: Connection, answers: Connection) -> None:
    """Loads a function, then answers each set of inputs until the caller hangs up."""
    import numpy as np
    from coreai.authoring import AIModelAsset
    from coreai.runtime import NDArray

    async def serve(path: Path, name: str) -> None:
        # `AIModel.load` reads an `.aimodel` only on macOS 27. This works everywhere.
        async with AIModelAsset.load(path).executable() as model:
            function = model.load_function(name)
            answers.send(None)
            while True:
                arrays = requests.recv()
                outputs: Any = await function({key: NDArray(each) for key, each in arrays.items()})
                answers.send({key: np.array(value.numpy()) for key, value in outputs.items()})

    asyncio.run(serve(*requests.recv()))


def main(job: str, request_pipe: str, answer_pipe: str) -> None:
    requests = Connection(int(request_pipe), writable=False)
    answers = Connection(int(answer_pipe), readable=False)
    try:
        {"write": write, "run": run}[job](requests, answers)
    except (DepthpackError, OSError) as error:
        answers.send(error)
    except EOFError:
        pass
    # Freeing the library's objects one by one would only take time.
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
