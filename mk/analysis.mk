# SPDX-License-Identifier: MIT
# Analysis beside scikit-learn and NumPy. mk/onnx.mk makes their virtual environment.

.PHONY: test-sklearn bench-analysis
test-sklearn: COMMAND = -m pytest -p no:cacheprovider --quiet tests/sklearn
bench-analysis: COMMAND = bench/analysis.py
test-sklearn bench-analysis: $(BUILD)/test-sklearn/installed
	$(call set_up,test-sklearn)
	@$(MAKE) --silent python
	@SCIPY_ARRAY_API=1 PYTHONPATH=$(BUILD)/python $(<D)/bin/python -B $(COMMAND) $(ARGS)
