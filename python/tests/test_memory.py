# SPDX-License-Identifier: MIT
"""What a process keeps resident."""


def test_a_growing_tensor_leaves_about_twice_the_peak_in_use_resident(run_python):
    run_python(
        """
        import libtensor as lt

        def status_bytes(key):
            line = next(line for line in open("/proc/self/status") if line.startswith(key))
            return int(line.split()[1]) * 1024

        x = lt.ones((256, 256), device="cpu")
        before = status_bytes("VmRSS")
        for _ in range(500):
            x = lt.concat([x, lt.ones((256, 256), device="cpu")])
        assert float(lt.min(x)) == float(lt.max(x)) == 1
        # The old tensor and the new one are in use together.
        in_use, resident = 2 * x.nbytes, status_bytes("VmHWM") - before
        assert resident < 2.25 * in_use, (resident, in_use)
        """
    )
