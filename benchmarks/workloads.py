"""The inputs that are timed. Each is built from a seed, when its turn comes."""

from dataclasses import dataclass, field

import torch

VOID = 255
CITYSCAPES = [7, 8, 11, 12, 13, 17, *range(19, 29), 31, 32, 33]
IMAGES = (2, 19, 512, 512)


@dataclass
class Workload:
    preds: torch.Tensor
    target: torch.Tensor
    num_classes: int
    options: dict = field(default_factory=dict)  # for PerClassMetrics
    mask: torch.Tensor | None = None
    keywords: dict = field(default_factory=dict)  # for our update; no peer takes them
    compute: bool = False  # time compute() and the export, not update()
    call: bool = False  # time metric(preds, target).accuracy

    def for_us(self):
        """Preds and target, with the values of `labels` in place of class indices."""
        if "labels" not in self.options:
            return self.preds, self.target
        values = self.target.new_tensor(self.options["labels"])
        preds = self.preds if self.preds.is_floating_point() else values[self.preds.long()]
        return preds, values[self.target.long()]

    def to(self, device):
        self.preds, self.target = self.preds.to(device), self.target.to(device)
        self.mask = None if self.mask is None else self.mask.to(device)
        self.keywords = {name: value.to(device) for name, value in self.keywords.items()}
        return self


def scores(*shape, dtype=torch.float32, axis=1, **options):
    samples = [size for i, size in enumerate(shape) if i != axis % len(shape)]
    target = torch.randint(shape[axis], samples)
    return Workload(torch.randn(shape).to(dtype), target, shape[axis], options)


def labels(size, classes, **options):
    return Workload(*torch.randint(classes, (2, size)), classes, options)


def probabilities(task, *shape):
    classes = 2 if task == "binary" else shape[1]
    return Workload(torch.rand(shape), torch.randint(2, shape), classes, {"task": task})


def voids(work, value=VOID):
    work.target[torch.rand(work.target.shape) < 0.1] = value
    work.options["ignore_index"] = value
    return work


def masked(work):
    work.mask = torch.rand(work.target.shape) >= 0.1
    return work


def channels_last(work):
    work.preds = work.preds.contiguous(memory_format=torch.channels_last)
    return work


def skewed(work):
    """Nineteen pixels in twenty are background, and predicted as such."""
    background = torch.rand(work.target.shape) < 0.95
    work.target[background] = 0
    work.preds[:, 0] += 10 * background
    return work


def grouped(work, groups=500):
    work.options["num_groups"] = groups
    work.keywords["group"] = torch.arange(len(work.target))
    return work


def weighted(work):
    """Weights of 1, so that the peers, which take none, count the same."""
    work.options["use_weights"] = True
    work.keywords["sample_weight"] = torch.ones(work.target.shape)
    return work


def in_small_groups(work, groups=256):
    """A group for each sample, as a comparison of two models needs."""
    work.options["num_groups"] = groups
    work.keywords["group"] = torch.randint(groups, work.target.shape)
    return work


def byte_masks():
    return Workload(*torch.randint(2, (2, 4_000_000), dtype=torch.uint8), 2)


def coded(work, values):
    """We get these values in place of the class indices. The peers take only the indices."""
    work.options["labels"] = values
    return work


def called(work):
    work.call = True
    return work


def computed(work):
    work.compute = True
    return work


WORKLOADS = {
    "Small batch": lambda: scores(256, 10),
    "ImageNet": lambda: scores(256, 1000),
    "ImageNet, half": lambda: scores(256, 1000, dtype=torch.bfloat16),
    "Segmentation": lambda: voids(scores(*IMAGES)),
    "Volume": lambda: scores(2, 4, 96, 96, 96),
    "Labels": lambda: labels(4_000_000, 19),
    "Labels with voids": lambda: voids(labels(4_000_000, 19)),
    "Binary": lambda: probabilities("binary", 1_000_000),
    "Binary, small": lambda: probabilities("binary", 256),
    "Multilabel": lambda: probabilities("multilabel", 256, 527),
    "Million rows": lambda: scores(1_000_000, 10),
    "Channels last": lambda: channels_last(voids(scores(*IMAGES))),
    "Tokens": lambda: voids(scores(32, 512, 9, axis=-1, class_dim=-1), -100),
    "Skewed": lambda: skewed(scores(*IMAGES)),
    "Mask": lambda: masked(scores(*IMAGES)),
    "Mask, small": lambda: masked(scores(256, 10)),
    "Deferred errors": lambda: voids(scores(*IMAGES, on_invalid="defer")),
    "Mask and voids": lambda: masked(voids(scores(*IMAGES))),
    "Top 5": lambda: scores(256, 1000, top_k=5),
    "Groups": lambda: grouped(voids(scores(*IMAGES))),
    "Skewed groups": lambda: grouped(skewed(scores(*IMAGES))),
    "Weights": lambda: weighted(voids(scores(*IMAGES))),
    "Weights, small": lambda: weighted(scores(256, 10)),
    "Groups, small": lambda: in_small_groups(scores(256, 10)),
    "Top 3": lambda: scores(256, 300, top_k=3),
    "Byte masks": byte_masks,
    "Byte masks, 0 and 255": lambda: coded(byte_masks(), [0, 255]),
    "Small images": lambda: scores(4, 19, 256, 256),
    "Small images, label ids": lambda: coded(scores(4, 19, 256, 256), CITYSCAPES),
    "Call, 10": lambda: called(scores(256, 10)),
    "Call, 1,000": lambda: called(scores(256, 1000)),
    "Call, 4,000": lambda: called(scores(256, 4000)),
    "Compute, 10": lambda: computed(labels(10_000, 10)),
    "Compute, 1,000": lambda: computed(labels(50_000, 1000)),
    "Compute, 4,000": lambda: computed(labels(50_000, 4000)),
    "Compute, 1,000, no matrix": lambda: computed(labels(50_000, 1000, keep_matrix=False)),
}


def build(name, device):
    torch.manual_seed(0)
    return WORKLOADS[name]().to(device)
