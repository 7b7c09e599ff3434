import json
import pickle
from pathlib import Path

import fastml
from fastml._base import FORMAT_VERSION
from fastml._cli import main
from tests.stored import behaviour, pickled_models, saved_models

folder = Path(__file__).parent / f"v{FORMAT_VERSION}"
folder.mkdir()
for name, model in saved_models().items():
    fastml.save(model, folder / f"{name}.fastml")
for name, model in pickled_models().items():
    (folder / f"{name}.pickle").write_bytes(pickle.dumps(model, protocol=4))
(table := folder / "table.csv").write_text(
    "id;km;share;y\n1;14;1,5%;near\n2;14.000;2%;far\n3;-;1%;near\n"
)
flags = "--target y --model knn -k 1 --decimal , --na - --missing median"
assert main(["fit", str(table), *flags.split(), "-o", str(folder / "table.model")]) == 0
answers = {name: behaviour(model) for name, model in (saved_models() | pickled_models()).items()}
(folder / "answers.json").write_text(json.dumps(answers) + "\n")
