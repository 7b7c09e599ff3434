"""The measurements that the manual and the README show. The other benchmarks only have targets.

Each entry is a title for readers, and the table and the name under which a benchmark reports.
"""

RACES = {
    "search": {
        "50,000 sentence embeddings of 384 columns": ("warm", "glosses"),
        "60,000 images of 784 pixels": ("warm", "Fashion-MNIST, k=5"),
        "The same images, by Manhattan distance": ("warm", "Fashion-MNIST, p=1, k=5"),
        "The same images as bits, by Hamming distance": (
            "tables",
            "hamming on Fashion-MNIST's bits",
        ),
        "100,000 Gaussian rows of 128 columns": ("warm", "gauss 100k x 128"),
        "16,000 letters of 16 columns": ("warm", "letter, k=5"),
        "188,000 map points": ("warm", "geonames, float64"),
        "50,000 texts as sparse TF-IDF rows": ("any", "TF-IDF of glosses, words"),
        "The embeddings, with the time to fit": ("first", "glosses"),
        "The images, with the time to fit": ("first", "Fashion-MNIST, k=5"),
        "2,000 calls with one point each, in 3 columns": (
            "other",
            "2,000 single points among 100k x 3",
        ),
    },
    "recall": {
        title: ("recall", name)
        for title, name in {
            "The embeddings, recall 0.95": "glosses, 2,000 queries, recall 0.95",
            "The embeddings, recall 0.99": "glosses, 2,000 queries, recall 0.99",
            "The images, recall 0.95": "Fashion-MNIST, 2,000 queries, recall 0.95",
            "The images, recall 0.99": "Fashion-MNIST, 2,000 queries, recall 0.99",
            "The embeddings, one query in each call": "glosses, 2,000 single queries, recall 0.95",
            "Their 15-neighbour graph, with the build": "glosses, 15-neighbour graph, recall 0.95",
            "Building their index": "glosses, build",
        }.items()
    },
    "fitting": {
        "Gradient boosting, 100,000 x 50": ("boosting", "gradient boosting, 100,000 x 50"),
        "The same for regression": ("boosting", "gradient boosting, 100,000 x 50, regression"),
        "Gradient boosting, 1,000,000 x 50": ("boosting", "gradient boosting, 1,000,000 x 50"),
        "Gradient boosting, adult": ("boosting", "gradient boosting, adult"),
        "Gradient boosting, diamonds": ("boosting", "gradient boosting, diamonds"),
        "Gradient boosting, letter": ("boosting", "gradient boosting, letter"),
        "AdaBoost, 200 trees of depth 14, letter": (
            "boosting",
            "fit letter, 200 rounds of depth 14",
        ),
        "AdaBoost.R2, 50 trees of depth 10, diamonds": (
            "boosting",
            "fit diamonds, 50 regression trees of depth 10",
        ),
    },
    "prediction": {
        name: ("prediction", name)
        for name in [
            "300,000 rows of synthetic, 100 trees of depth 6",
            "300,000 rows of diamonds, 500 trees of depth 6",
            "300,000 rows of synthetic, 150 trees of depth 8",
            "300,000 rows of adult, 150 trees of depth 8",
            "1,000 single rows of an array, regressor",
            "1,000 single rows of an array, classifier",
            "100 single rows of a frame with categories",
        ]
    },
    "tools": {
        "Impute letter, with a tenth of its cells missing": (
            "tables",
            "impute letter, 10% missing",
        ),
        "Choose k from 1 to 50 by 5-fold cross-validation": ("other", "letter, k = 1..50, 5-fold"),
        "Bias and variance of 5-NN, 200 rounds": ("other", "letter, 5-NN, 200 rounds"),
    },
}

# The README's table and chart.
HEADLINES = {
    "Search 50,000 sentence embeddings exactly": ("warm", "glosses"),
    "Search 60,000 images exactly": ("warm", "Fashion-MNIST, k=5"),
    "Search the embeddings with a recall of 0.95": (
        "recall",
        "glosses, 2,000 queries, recall 0.95",
    ),
    "The same, one query in each call": ("recall", "glosses, 2,000 single queries, recall 0.95"),
    "Build the embeddings' neighbour graph": ("recall", "glosses, 15-neighbour graph, recall 0.95"),
    "Search 188,000 map points": ("warm", "geonames, float64"),
    "Search map points one call at a time": ("other", "2,000 single points among 100k x 3"),
    "Predict 300,000 rows from 100 boosted trees": (
        "prediction",
        "300,000 rows of synthetic, 100 trees of depth 6",
    ),
    "Fit gradient boosting to 33,000 census rows": ("boosting", "gradient boosting, adult"),
    "Fit gradient boosting to 100,000 x 50": ("boosting", "gradient boosting, 100,000 x 50"),
    "The same for regression": ("boosting", "gradient boosting, 100,000 x 50, regression"),
}

# Figures that are not races, by the name that they have in the table "limits".
FIGURES = {
    "Speed of two threads over one: search of the embeddings": (
        "2 threads over one: glosses, 2,000 warm queries"
    ),
    "Speed of two threads over one: gradient boosting, 100,000 x 50": (
        "2 threads over one: gradient boosting, 100k rows"
    ),
    "Share of that fit that only one thread can do": "serial share: gradient boosting, 100k rows",
    "Peak memory of a gradient-boosting fit, over the size of X": (
        "peak of fitting GradientBoosting of depth 8, over the size of X"
    ),
    "Memory of a prepared kNN model, over the size of the embeddings": (
        "model over training set: glosses"
    ),
    "MB that a search of the embeddings takes beyond its input and output": (
        "MB beyond input and output, glosses, 2,000 queries"
    ),
    "Time to import fastml and predict, over that to import scikit-learn": (
        "first prediction over importing sklearn.neighbors: warm cache"
    ),
    "The same when the kernels must be compiled first": (
        "first prediction over importing sklearn.neighbors: empty cache"
    ),
    "Time of two Dask workers, over that of two threads": (
        "two Dask workers over two local threads: predict, 100k x 32, 20k queries"
    ),
    "The same with a sharded training set": (
        "two Dask workers over two local threads: sharded, 100k x 32, 20k queries"
    ),
}

# With ``--published``, pytest runs only the tests whose ids contain one of these.
TESTS = [
    "test_warm_search[glosses-",
    "test_warm_search[Fashion-MNIST",
    "test_warm_search[gauss 100k x 128-",
    "test_warm_search[letter",
    "test_warm_search[geonames",
    "test_first_call[glosses",
    "test_first_call[Fashion-MNIST",
    "test_bits[hamming",
    "test_tf_idf[words",
    "test_one_point_at_a_time",
    "-fastml-100-",
    "-XGBoost-100-",
    "-LightGBM-100-",
    "test_fit_letter_trees",
    "test_regressor[10-fit",
    "test_tree_prediction.py",
    "test_recall.py",
    "test_defaults.py::test_fit",
    "test_over_all_tables",
    "test_imputer",
    "test_choosing_k",
    "test_bias_variance[letter, 5-NN",
    "test_augmentation",
    "test_threads[glosses, 2,000 warm queries-2]",
    "test_threads[gradient boosting, 100k rows-2]",
    "test_serial_share_of_boosting[gradient",
    "test_memory_of_boosting",
    "test_memory_of_a_neighbor_model[glosses",
    "test_memory_of_a_wide_search",
    "test_warm_start",
    "test_cold_start",
    "test_dask_overhead",
]
