import pytest
import torch
from safetensors.torch import save_file

from harness.images import film
from harness.needs import need
from preread_inference.bundle import Architecture
from preread_inference.errors import OperatorError
from preread_inference.imaging.radiograph import Radiograph
from preread_training.export import check
from preread_training.networks import Member
from preread_training.recipe import MemberRecipe
from preread_training.training import rebuild_members


@pytest.mark.parametrize(("network", "size"), [("resnet18", 96), ("alexnet", 227)])
def test_the_forward_map_is_grad_cam(network, size):
    torch.manual_seed(0)
    member = Member(Architecture(network=network), 2, 4).eval()
    features = []
    member.head.register_forward_pre_hook(lambda _, inputs: features.extend(inputs))
    logits, maps = member(torch.rand(1, 1, size, size))

    (gradient,) = torch.autograd.grad(logits[0, 1, 2], features)
    grad_cam = (gradient.mean((2, 3), keepdim=True) * features[0]).sum(1)
    assert torch.corrcoef(torch.stack([grad_cam.flatten(), maps[0, 1, 2].flatten()]))[0, 1] > 0.9999


@pytest.mark.parametrize("name", ["pleural_effusion", "tuberculosis", "view"])
def test_shipped_members_rebuild_in_torch_and_agree_with_onnx(reader, name):
    bundle = reader.bundles[name]
    squares = bundle.manifest.preprocessing.square(Radiograph.from_dicom(film()))[None]
    for model, member in zip(rebuild_members(bundle), bundle.manifest.members, strict=True):
        check(model, bundle.model(member), model.layout.inputs(squares))

    model.head.linear.weight.data *= 1.1
    with pytest.raises(OperatorError, match="differ from torch's"):
        check(model, bundle.model(member), model.layout.inputs(squares))


def test_weights_load_from_a_local_file_and_those_of_another_network_are_refused(tmp_path):
    donor, member = (Member(Architecture(network="resnet18"), 1, 2) for _ in range(2))
    save_file(donor.trunk.state_dict(), tmp_path / "weights.safetensors")
    recipe = MemberRecipe(network="resnet18", weights_file=tmp_path / "weights.safetensors")

    member.load_pretrained(recipe)

    assert torch.equal(member.trunk.layer4[1].conv2.weight, donor.trunk.layer4[1].conv2.weight)
    with pytest.raises(OperatorError, match="no weights for"):
        Member(Architecture(network="googlenet"), 1, 2).load_pretrained(recipe)


def test_weights_load_by_hub_name():
    members = [Member(Architecture(network="mobilenetv3_large_100"), 1, 2) for _ in range(2)]
    for member in members:
        try:
            member.load_pretrained(
                MemberRecipe(network="mobilenetv3_large_100", weights="timm/mobilenetv3_large_100.ra_in1k")
            )
        except OperatorError as error:
            need("cannot download" not in str(error), str(error))
            raise
    assert torch.equal(members[0].trunk.conv_stem.weight, members[1].trunk.conv_stem.weight)


def test_the_first_layers_freeze():
    member = Member(Architecture(network="resnet18"), 1, 2).train()
    member.freeze(2)
    frozen = {
        name.rpartition(".")[0] for name, value in member.trunk.named_parameters() if not value.requires_grad
    }
    assert frozen == {"conv1", "bn1", "layer1.0.conv1", "layer1.0.bn1"}
