import pytest

from constructor.data.load import load_dataset, load_for_model
from constructor.errors import in_a_shell


@pytest.fixture
def write(tmp_path):
    """``write(content)`` saves text or bytes as they are, and gives the path."""

    def write_file(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_file


@pytest.fixture
def read(write):
    """``read(content, **options)`` is the data set in a file with that content."""
    return lambda content, **options: load_dataset(write(content), **options)


@pytest.fixture
def read_for(write):
    """``read_for(dataset, content)`` reads as a model that was built from ``dataset`` would."""

    def read_file(dataset, content, labelled=False, **options):
        model = dataset.schema, dataset.encoding, dataset.X.dtype
        return load_for_model(write(content, "new.csv"), *model, labelled=labelled, **options)

    return read_file


@pytest.fixture(autouse=True)
def flags_in_messages():
    """These tests look for options by their flags, as the command words them."""
    with in_a_shell():
        yield
