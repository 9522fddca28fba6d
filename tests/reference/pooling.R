# Imputations by mice, and what it pools from them: writes pooling.json.

source("tests/reference/common.R")
options(warn = 0) # mice's D1 warns that it has changed an argument.

cohort <- head(read.csv("datasets/nhefs.csv")[c("death", "age", "sbp", "income", "exercise")], 150)
set.seed(1)
for (name in c("sbp", "exercise")) cohort[sample(150, 45), name] <- NA
cohort$exercise <- factor(cohort$exercise)
imputed <- mice::mice(cohort, m = 6, seed = 1, printFlag = FALSE)
TIGHT <- glm.control(1e-14, 100)
full <- with(imputed, glm(death ~ age + sbp + income + exercise, binomial, control = TIGHT))
smaller <- with(imputed, glm(death ~ age + sbp + income, binomial, control = TIGHT))
pooled <- mice::pool(full)
table <- summary(pooled, conf.int = TRUE)

numbers <- function(frame) lapply(frame[-(1:2)], function(column) as.numeric(as.character(column)))
write_cases("pooling", c("mice", "mitml"), list(list(
  name = "mice", frames = unname(lapply(mice::complete(imputed, "all"), numbers)),
  expect = list(
    estimate = table$estimate, std_error = table$std.error, df = table$df, p_value = table$p.value,
    conf_low = table[["2.5 %"]], fmi = pooled$pooled$fmi,
    d1 = unname(mice::D1(full, smaller)$result[1, 1:4])
  )
)))
