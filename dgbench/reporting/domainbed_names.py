"""What DomainBed calls dgbench's datasets, methods and keys."""

from typing import Any

# With dgbench's name, and the domains in DomainBed's order.
DATASETS = {
    "PACS": ("pacs", ["art_painting", "cartoon", "photo", "sketch"]),
    "OfficeHome": ("officehome", ["Art", "Clipart", "Product", "Real World"]),
    "VLCS": ("vlcs", ["Caltech101", "LabelMe", "SUN09", "VOC2007"]),
    "TerraIncognita": ("terraincognita", ["location_100", "location_38", "location_43", "location_46"]),
    "DomainNet": ("domainnet", ["clipart", "infograph", "painting", "quickdraw", "real", "sketch"]),
    "ColoredMNIST": ("colored_mnist", ["agree90", "agree80", "flipped"]),
    "RotatedMNIST": ("rotated_mnist", [f"rot{angle}" for angle in range(0, 90, 15)]),
}
RENAMED = {"MLDG": "mldg_first_order", "ERMPlusPlus": "ermpp"}  # the others are only put in lower case
SHARED = {"lr": "lr", "batch_size": "batch_size", "weight_decay": "weight_decay", "resnet_dropout": "dropout"}
_IRM = {"irm_lambda": "penalty_weight", "irm_penalty_anneal_iters": "anneal_steps"}
_ALIGN = {"mmd_gamma": "penalty_weight"}
_CAD = {"lmbda": "penalty_weight", "temperature": "temperature"}
_DISCRIMINATOR = {"mlp_width": "width", "mlp_depth": "depth", "d_steps_per_g_step": "d_steps"}
_DANN = _DISCRIMINATOR | {"lambda": "weight", "mlp_dropout": "dropout"}
_DANN |= {name: name for name in ("grad_penalty", "beta1", "lr_d", "weight_decay_d")}
OWN: dict[str, dict[str, str]] = {
    "ERM": {},
    "ERMPlusPlus": {"linear_lr": "linear_lr"},
    "Fish": {"meta_lr": "meta_lr"},
    "IRM": _IRM,
    "GroupDRO": {"groupdro_eta": "eta"},
    "Mixup": {"mixup_alpha": "alpha"},
    "MLDG": {"mldg_beta": "beta"},
    "CORAL": _ALIGN,
    "MMD": _ALIGN,
    "DANN": _DANN,
    "CDANN": _DANN,
    "MTL": {"mtl_ema": "ema"},
    "SagNet": {"sag_w_adv": "weight"},
    "ARM": {},
    "VREx": {"vrex_lambda": "penalty_weight", "vrex_penalty_anneal_iters": "anneal_steps"},
    "RSC": {"rsc_f_drop_factor": "feature_share", "rsc_b_drop_factor": "image_share"},
    "SD": {"sd_reg": "penalty_weight"},
    "ANDMask": {"tau": "tau"},
    "SANDMask": {"tau": "tau", "k": "k"},
    "IGA": {"penalty": "penalty_weight"},
    "SelfReg": {},
    "Fishr": {"lambda": "penalty_weight", "penalty_anneal_iters": "anneal_steps", "ema": "ema"},
    "TRM": {"cos_lambda": "cos_weight", "iters": "anneal_steps", "groupdro_eta": "eta"},
    "IB_ERM": {"ib_lambda": "penalty_weight", "ib_penalty_anneal_iters": "anneal_steps"},
    "IB_IRM": _IRM | {"ib_lambda": "ib_weight", "ib_penalty_anneal_iters": "ib_anneal_steps"},
    "CAD": _CAD,
    "CondCAD": _CAD,
    "Transfer": {"t_lambda": "weight", "delta": "delta", "d_steps_per_g": "d_steps", "lr_d": "lr_d"},
    "CausIRL_CORAL": _ALIGN,
    "CausIRL_MMD": _ALIGN,
    "EQRM": {"eqrm_quantile": "quantile", "eqrm_burnin_iters": "anneal_steps", "eqrm_lr": "late_lr"},
    "RDM": {
        "rdm_lambda": "penalty_weight",
        "variance_weight": "variance_weight",
        "rdm_penalty_anneal_iters": "anneal_steps",
        "rdm_lr": "late_lr",
    },
    "ADRMX": _DISCRIMINATOR
    | {"cnt_lambda": "contrast_weight", "dclf_lambda": "domain_weight"}
    | {"rmxd_lambda": "remix_weight", "disc_lambda": "weight"},
    "URM": {
        "urm_adv_lambda": "weight",
        "urm_discriminator_hidden_layers": "depth",
        "urm_generator_output": "output",
        "urm_discriminator_lr": "lr_d",
    },
}


def method_name(algorithm: str) -> str:
    return RENAMED.get(algorithm, algorithm.lower())


def keys_of(algorithm: str) -> dict[str, str]:
    """From its names to dgbench's. A fork's method may reuse the names of DomainBed's own."""
    own = OWN.get(algorithm, _IRM | _ALIGN | OWN["GroupDRO"] | OWN["VREx"] | OWN["Mixup"] | OWN["MLDG"])
    return SHARED | {theirs: f"algorithm.{ours}" for theirs, ours in own.items()}


def translated(algorithm: str, hparams: dict[str, Any]) -> dict[str, Any]:
    """Those that dgbench has a name for. DomainBed counts a discriminator's output layer in its depth."""
    names = keys_of(algorithm)
    return {names[key]: value - 1 if key == "mlp_depth" else value for key, value in hparams.items() if key in names}
