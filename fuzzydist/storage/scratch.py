"""SQL over temporary files, for sorts and joins that need not fit in memory."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fuzzydist.errors import FuzzydistError
from fuzzydist.storage.regrouping import joined_to
from fuzzydist.storage.vector_file import VectorFile
from fuzzydist.temporary import temporary_folder

MEMORY = "96MB"
_GROUP_ROWS = 16_384
_GROUP_BYTES = 4 << 20


class Scratch:
    """Named temporary tables, which last as long as the `scratch` block."""

    def __init__(self, folder: Path, lifetime: ExitStack) -> None:
        self.folder, self._lifetime = folder, lifetime
        self.vectors = VectorFile(lifetime.enter_context((folder / "vectors.bin").open("w+b")))
        self._database: Any = None

    def file(self, name: str) -> Path:
        return self.folder / f"{name}.parquet"

    def count(self, name: str) -> int:
        return int(pq.read_metadata(self.file(name)).num_rows)

    def put(self, name: str, schema: pa.Schema, parts: Iterable[pa.Table]) -> None:
        settings = {"compression": "lz4", "use_dictionary": False, "write_statistics": False}
        with pq.ParquetWriter(self.file(name), schema, **settings) as writer:
            for group in joined_to(parts, _GROUP_BYTES, _GROUP_ROWS):
                writer.write_table(group)

    def derive(self, name: str, query: str, **parameters: Any) -> None:
        """Store a query's result. It sees each table by its name, with `file_row_number` as a column."""
        with self._connected(query) as database:
            target = _quoted(self.file(name))
            options = f"FORMAT parquet, COMPRESSION lz4, ROW_GROUP_SIZE {_GROUP_ROWS // 4}"
            database.execute(f"COPY ({query}) TO {target} ({options})", parameters)

    def fetch(self, query: str, **parameters: Any) -> list[tuple[Any, ...]]:
        with self._connected(query) as database:
            return list(database.execute(query, parameters).fetchall())

    def read(self, name: str) -> Iterator[pa.Table]:
        with pq.ParquetFile(self.file(name), pre_buffer=False) as file:
            for group in range(file.num_row_groups):
                yield file.read_row_group(group, use_threads=False)

    @contextmanager
    def _connected(self, query: str) -> Iterator[Any]:
        import duckdb

        settings: dict[str, Any] = {
            "memory_limit": MEMORY,
            "threads": 1,
            "temp_directory": str(self.folder / "spill"),
            "autoinstall_known_extensions": False,
            "enable_external_file_cache": False,
        }
        try:
            # Starting DuckDB takes longer than most queries.
            self._database = self._database or self._lifetime.enter_context(duckdb.connect(config=settings))
            with self._database.cursor() as database:
                database.execute("SET enable_progress_bar = false")
                for path in (path for path in self.folder.glob("*.parquet") if path.stem in query):
                    source = f"read_parquet({_quoted(path)}, file_row_number = true)"
                    database.execute(f"CREATE TEMP VIEW {path.stem} AS FROM {source}")
                yield database
        except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
            raise FuzzydistError(
                f"Cannot sort in {self.folder}: {str(error).splitlines()[0]}. Point TMPDIR at a disk with more room."
            ) from error
        except RuntimeError as error:
            if isinstance(error.__cause__, KeyboardInterrupt):  # DuckDB wraps it
                raise error.__cause__ from None
            raise


@contextmanager
def scratch() -> Iterator[Scratch]:
    with temporary_folder() as folder, ExitStack() as lifetime:
        yield Scratch(folder, lifetime)


def _quoted(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"
