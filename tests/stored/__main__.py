import json
import pickle
from pathlib import Path

import fastml
from fastml._base import FORMAT_VERSION
from fastml._cli import main
from tests.stored import FRAME, LABELS, behaviour, other_saved_models, pickled_models, saved_models

folder = Path(__file__).parent / f"v{FORMAT_VERSION}"
folder.mkdir()
saved = saved_models() | other_saved_models()
for name, model in saved.items():
    fastml.save(model, folder / f"{name}.fastml")
for name, model in pickled_models().items():
    (folder / f"{name}.pickle").write_bytes(pickle.dumps(model, protocol=4))
(table := folder / "table.csv").write_text(
    "id;km;share;y\n1;14;1,5%;near\n2;14.000;2%;far\n3;-;1%;near\n"
)
flags = "--target y --model knn -k 1 --decimal , --na - --missing median"
assert main(["fit", str(table), *flags.split(), "-o", str(folder / "table.model")]) == 0
FRAME.assign(y=LABELS).drop(columns="wait").to_csv(folder / "dates.csv", index=False)
flags = "--target y --model gradient --categories y"
assert (
    main(["fit", str(folder / "dates.csv"), *flags.split(), "-o", str(folder / "dates.model")]) == 0
)
predictions = ["-o", str(folder / "dates_predicted.csv")]
assert main(["predict", str(folder / "dates.model"), str(folder / "dates.csv"), *predictions]) == 0
answers = {name: behaviour(model) for name, model in (saved | pickled_models()).items()}
(folder / "answers.json").write_text(json.dumps(answers) + "\n")
