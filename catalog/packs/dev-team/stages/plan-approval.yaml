id: plan-approval
ask: Apply this Terraform plan? `sfg show RUN deploy-plan plan.txt` prints it.
