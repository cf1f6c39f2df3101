from builders import layer_norm, write_fixture


def test_a_case_that_rejects_correct_kernels_catches_nothing(cli, tmp_path):
    strict, fair = layer_norm("strict", (4, 64), tolerance=0), layer_norm("fair", (4, 65))
    alone = cli("audit", write_fixture(tmp_path, "LayerNormalization", strict)).stdout
    assert "LayerNormalization in float32: 0 of " in alone
    assert "not credited, because they reject a correct kernel:\n    strict: rejects " in alone
    both = cli("audit", write_fixture(tmp_path, "LayerNormalization", strict, fair)).stdout
    assert ": by fair" in both
    assert ": by strict" not in both
