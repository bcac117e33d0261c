"""Find a pretrained encoder by its name or folder."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from genreconf.errors import UserError

if TYPE_CHECKING:
    from tokenizers import Tokenizer
    from transformers import PreTrainedModel

MOST_TOKENS = 128  # Of a text. The time that a text takes grows with them.

_EXTRA = "onnx", "onnxscript", "torch", "transformers"
_MOST_WEIGHTS = 1_500_000_000  # At a byte each, they must fit ONNX's limit of 2 GB.


def require_extra() -> None:
    """Refuse if the libraries that fine-tune are not installed."""
    if missing := [name for name in _EXTRA if not find_spec(name)]:
        raise UserError(
            f"--encoder needs {', '.join(missing)} where training runs. "
            "In genreconf's source folder, run: pip install '.[encoder]'"
        )


def load(name: str) -> tuple["PreTrainedModel", "Tokenizer"]:
    """The network and its tokeniser. Neither a pickle nor the model's own code is ever run."""
    require_extra()
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()  # It would list the pretraining's unused heads.
    try:
        _require_safetensors(name)
        model = transformers.AutoModel.from_pretrained(
            name,
            trust_remote_code=False,
            use_safetensors=True,
            dtype=torch.float32,
            attn_implementation="eager",  # The quickest on short texts, and plain to export.
        )
        tokeniser = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except Exception as error:  # The hub, JSON, safetensors and tokenizers raise different types.
        cause = str(error).strip().partition("\n")[0]
        raise UserError(
            f"Cannot load the encoder {name!r}: {cause} Give --encoder a Hugging Face name, or a "
            "folder with config.json, model.safetensors and the tokeniser's files."
        ) from error
    if model.main_input_name != "input_ids" or model.config.is_encoder_decoder:
        raise UserError(f"{name!r} is not a text encoder. Give --encoder a model of BERT's kind.")
    if model.num_parameters() > _MOST_WEIGHTS:
        raise UserError(f"{name!r} has over {_MOST_WEIGHTS:,} weights. Choose a smaller encoder.")
    if len(tokeniser) <= len(tokeniser.all_special_ids):  # transformers makes up an empty one.
        raise UserError(f"The encoder {name!r} has no tokeniser. Add its tokenizer.json.")
    backend = tokeniser.backend_tokenizer
    backend.no_padding()
    backend.enable_truncation(min(MOST_TOKENS, tokeniser.model_max_length))
    return model.eval(), backend


def _require_safetensors(name: str) -> None:
    """Raise if a model has only pickled weights.

    Left to itself, transformers would ask a service to convert them, and load the unreviewed
    result. It would also load a pickle that the configuration names.
    """
    from transformers import AutoConfig
    from transformers.utils import cached_file

    config = AutoConfig.from_pretrained(name, trust_remote_code=False)
    if str(getattr(config, "transformers_weights", "")).endswith(".bin"):
        raise OSError("Its weights are a pickle.")
    try:
        cached_file(name, "model.safetensors")
    except OSError as error:
        try:
            cached_file(name, "model.safetensors.index.json")  # Large models come in shards.
        except OSError:
            raise error from None
